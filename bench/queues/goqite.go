package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"maragu.dev/goqite"
)

type goqiteQueue struct {
	db     *sql.DB
	jobs   *goqite.Queue
	handle func(string)
	stop   func() error
}

func openGoqite(ctx context.Context, dir string, handle func(string)) (queue, error) {
	schema, err := goqiteSchema(ctx)
	if err != nil {
		return nil, err
	}
	db, err := openSQLite(dir)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, string(schema)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	q := &goqiteQueue{db: db, jobs: goqite.New(goqite.NewOpts{DB: db, Name: "jobs", Timeout: time.Hour}), handle: handle}
	q.stop = start(ctx, q.work)
	return q, nil
}

// goqiteSchema reads the schema from goqite's module, which does not export it.
func goqiteSchema(ctx context.Context) ([]byte, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "maragu.dev/goqite").Output()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema_sqlite.sql"))
}

// work takes the place of goqite's own runner, which commits twice for each job.
func (q *goqiteQueue) work(ctx context.Context) error {
	for ctx.Err() == nil {
		found, err := q.workBatch(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		if found < goqiteBatch {
			select {
			case <-time.After(10 * time.Millisecond):
			case <-ctx.Done():
			}
		}
	}
	return nil
}

const goqiteBatch = 1000

// workBatch receives, handles and deletes many jobs in one commit. That holds up the producers
// while it handles them, which only an empty handler can afford, but is the fastest way.
func (q *goqiteQueue) workBatch(ctx context.Context) (found int, err error) {
	tx, err := q.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	for ; found < goqiteBatch; found++ {
		m, err := q.jobs.ReceiveTx(ctx, tx)
		if err != nil {
			return 0, errors.Join(err, tx.Rollback())
		}
		if m == nil {
			break
		}
		q.handle(string(m.Body))
		if err := q.jobs.DeleteTx(ctx, tx, m.ID); err != nil {
			return 0, errors.Join(err, tx.Rollback())
		}
	}
	return found, tx.Commit()
}

func (q *goqiteQueue) enqueue(ctx context.Context, job string) error {
	return q.jobs.Send(context.WithoutCancel(ctx), goqite.Message{Body: []byte(job)})
}

func (q *goqiteQueue) finish(ctx context.Context) (left int64, err error) {
	if err := q.stop(); err != nil {
		return 0, err
	}
	err = q.db.QueryRowContext(ctx, `select count(*) from goqite`).Scan(&left)
	return left, err
}

func (q *goqiteQueue) close() error { return errors.Join(q.stop(), q.db.Close()) }
