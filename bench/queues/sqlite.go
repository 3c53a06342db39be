package main

import (
	"database/sql"
	"net/url"
	"path/filepath"
)

// openSQLite opens one connection, as River and goqite both advise. In WAL mode only
// synchronous=FULL syncs each commit, and it is not the driver's default.
//
// The driver starts a goroutine for each query that can be cancelled, so the timed ones cannot.
func openSQLite(dir string) (*sql.DB, error) {
	const options = "?_journal=WAL&_sync=FULL&_locking=EXCLUSIVE&_stmt_cache_size=64&_cache_size=-65536"
	db, err := sql.Open("sqlite3", "file:"+url.PathEscape(filepath.Join(dir, "jobs.db"))+options)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}
