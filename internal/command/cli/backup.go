package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/internal/disk/vfs"
	"github.com/furrow/furrow/internal/store/catalog"
	"github.com/furrow/furrow/log"
)

func newBackupCommand(streams Streams) *cobra.Command {
	var f changeFlags
	cmd := &cobra.Command{
		Use:   "backup DIR DEST",
		Short: "Copy a store, or bring its copy up to date",
		Long: `Make DEST a copy of the store at DIR: topics, records, transactions and groups.
DEST must be missing, empty, or an earlier backup of this store, of which only what
has changed is copied. What the store has lost since, also to retention, goes from
DEST too, and it asks before that. To restore, use DEST as the store.

A running store is copied by its program, whose user must be able to write DEST.`,
		Example: `  furrow backup ./data /mnt/backup/data
  furrow backup ./data /mnt/backup/data --yes && furrow verify /mnt/backup/data`,
		Args: exactArgs("DIR", "DEST"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planBackup(cmd.Context(), streams, store, args[1])
			})
		}),
	}
	registerYes(cmd, &f.yes)
	f.reportFlags.register(cmd)
	return cmd
}

type backupReport struct {
	Dest   string `json:"dest"`
	Copied int64  `json:"copied_bytes"`
	Kept   int64  `json:"kept_bytes"`
}

func (r *backupReport) String() string {
	return escapedLine(fmt.Sprintf("backed up to %s: %s copied, %s there already", r.Dest, roughSize(r.Copied), roughSize(r.Kept)))
}

func planBackup(ctx context.Context, streams Streams, store *log.Store, dest string) (change, error) {
	r := &backupReport{Dest: dest}
	dest, err := streams.resolve(dest)
	if err != nil {
		return change{}, err
	}
	return change{report: r, warnings: lostFromBackup(store, dest), apply: func() error {
		progress, stop := showBytes(streams.Err, "backed up")
		defer stop()
		done, err := store.Backup(ctx, dest, log.BackupOptions{Progress: progress})
		r.Copied, r.Kept = done.Copied, done.Kept
		return err
	}}, nil
}

// lostFromBackup names the topics and offsets that only an earlier backup in dest
// still has. Whatever else dest may be is for Store.Backup to take or refuse.
func lostFromBackup(store *log.Store, dest string) []string {
	ours, _, _ := catalog.Load(vfs.Host, dirOf(store))
	theirs, found, err := catalog.Load(vfs.Host, dest)
	if err != nil || !found || theirs.Store != ours.Store {
		return nil
	}
	warnings, _ := inspect(dest, io.Discard, func(backup *log.Store) (warnings []string, _ error) {
		had, has := measure(backup), measure(store)
		for _, topic := range backup.Topics() {
			was, _ := theirs.Find(topic.Name())
			is, _ := ours.Find(topic.Name())
			for _, old := range had.of(topic.Name(), topic.Partitions()) {
				name := catalog.DirName(old.Topic, old.Partition)
				lose := func(first, next int64) {
					if first < next {
						warnings = append(warnings, fmt.Sprintf("This deletes %s of %s from the backup, since the store no longer has them.", offsetSpan(first, next), name))
					}
				}
				if now := has[name]; is.ID != was.ID {
					lose(old.Start, old.Stable)
				} else {
					lose(old.Start, min(now.Start, old.Stable))
					lose(max(now.End, old.Start), old.Stable)
				}
			}
		}
		return warnings, nil
	})
	return warnings
}
