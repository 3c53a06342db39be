//go:build sqlite

package main

// SQLite itself is behind a tag, because it takes a C compiler and a minute to build.
import _ "github.com/mattn/go-sqlite3"
