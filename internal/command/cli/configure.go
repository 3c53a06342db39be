package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/furrow/furrow/log"
)

func newConfigureCommand(streams Streams) *cobra.Command {
	var config configFlags
	var f changeFlags
	cmd := &cobra.Command{
		Use:   "configure DIR TOPIC",
		Short: "Change a topic's settings, or add partitions",
		Long: `Change the settings of TOPIC that flags name, and leave the rest as they are.
It asks first if the change lets records go, or
adds partitions.

A program that calls EnsureTopic puts its own settings back when it next does so.

` + settingsHelp,
		Example: `  furrow topics configure ./data orders --retain-age 7d --compression zstd
  furrow topics configure ./data orders --retain-bytes unlimited
  furrow topics configure ./data orders --partitions 8 --dry-run`,
		Args: exactArgs("DIR", "TOPIC"),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if !config.anyGiven() {
				return usageError{errors.New("name a setting to change; 'furrow topics show' shows them all")}
			}
			return f.execute(cmd.Context(), streams, args[0], func(store *log.Store) (change, error) {
				return planConfiguration(store, args[0], args[1], &config)
			})
		}),
	}
	config.register(cmd, "raise the number of partitions to N")
	f.registerWithReport(cmd)
	return cmd
}

func planConfiguration(store *log.Store, dir, name string, f *configFlags) (change, error) {
	topic, err := findTopic(store, dir, name)
	if err != nil {
		return change{}, err
	}
	old, partitions := topic.Config(), topic.Partitions()
	cfg := f.applyTo(old)
	c := change{report: describeTopic(name, cfg), warnings: losses(old, cfg)}
	if cfg == old {
		return c, nil
	}
	if len(c.warnings) > 0 {
		c.warnings = append(c.warnings, fmt.Sprintf("That applies to what %s holds now: %s.", name, holdings(store, name, partitions)))
	}
	if cfg.Partitions != old.Partitions {
		if highest := partitions[len(partitions)-1].ID(); cfg.Partitions <= highest {
			return c, fmt.Errorf("topic %q has a partition %d, and partitions cannot be taken away", name, highest)
		}
		c.warnings = append(c.warnings, fmt.Sprintf("This adds %s for good. Most keys then go to another partition than their old records.",
			counted(cfg.Partitions-len(partitions), "partition")))
	}
	c.apply = func() error {
		// A running store goes on while the question stands, and cfg would undo what it has done.
		if now, _ := store.Topic(name); now != topic || now.Config() != old {
			return fmt.Errorf("nothing was changed, because topic %q has been configured or deleted meanwhile; try again", name)
		}
		// EnsureTopic takes a new count only where the old one is unknown.
		adds := old.Partitions > 0 && cfg.Partitions > old.Partitions
		settings := cfg
		if adds || !f.partitions.given {
			settings.Partitions = 0 // a count that was only guessed stays open to correction
		}
		// The settings come first, or the old retention could start while partitions are added.
		if _, err := store.EnsureTopic(name, settings); err != nil || !adds {
			return err
		}
		if err := topic.AddPartitions(cfg.Partitions - old.Partitions); err != nil {
			return fmt.Errorf("%w\nany other setting has been changed", err)
		}
		return nil
	}
	return c, nil
}

// losses says which records cfg lets go that old would keep.
func losses(old, cfg log.Config) (warnings []string) {
	if cfg.RetainAge > 0 && (old.RetainAge == 0 || cfg.RetainAge < old.RetainAge) {
		warnings = append(warnings, fmt.Sprintf("This deletes each segment whose newest record arrived more than %s ago.", exactAge(cfg.RetainAge)))
	}
	if cfg.RetainBytes > 0 && (old.RetainBytes == 0 || cfg.RetainBytes < old.RetainBytes) {
		warnings = append(warnings, fmt.Sprintf("This deletes the oldest segments of each partition that holds more than %s.", exactSize(cfg.RetainBytes)))
	}
	if cfg.RetainUntilConsumed && !old.RetainUntilConsumed {
		warnings = append(warnings, "This deletes the records that every group of the topic has finished.")
	}
	// A zero is the library's default, which may be longer or shorter than the other.
	longerGrace := old.TombstoneAge > 0 && cfg.TombstoneAge > old.TombstoneAge
	switch {
	case cfg.Compact && !old.Compact:
		warnings = append(warnings, compactionWarning+" Appends without a key are then refused.")
	case cfg.Compact && cfg.TombstoneAge != old.TombstoneAge && !longerGrace:
		warnings = append(warnings, "This may delete tombstones sooner, so that a reader that lags misses a key's deletion.")
	}
	return warnings
}
