package cli

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// users has the hash of each one's password, so that comparing them does not show a password's length.
type users map[string][sha256.Size]byte

// readUsers quotes nothing of the file in its errors, since any of it may be a password.
func readUsers(path string) (users, error) {
	lines, err := readLines(path)
	if err != nil {
		return nil, err
	}
	all := users{}
	for i, line := range lines {
		if err := all.add(strings.TrimSpace(line)); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s names no user; want a line of NAME:PASSWORD for each", path)
	}
	return all, nil
}

func (u users) add(line string) error {
	name, password, _ := strings.Cut(line, ":")
	name, password = strings.TrimSpace(name), strings.TrimSpace(password)
	_, repeated := u[name]
	switch {
	case line == "" || line[0] == '#':
		return nil
	case !utf8.ValidString(line) || strings.ContainsFunc(name+password, unicode.IsControl):
		return errors.New("it is not UTF-8 text, or holds a control character")
	case name == "" || password == "":
		return errors.New("want NAME:PASSWORD, with neither empty")
	case repeated:
		return errors.New("an earlier line has the same name")
	}
	u[name] = sha256.Sum256([]byte(password))
	return nil
}

func (u users) authenticate(_ context.Context, name, password string) error {
	want := u[name] // for a stranger all zeros, which is no password's hash
	got := sha256.Sum256([]byte(password))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		return errors.New("wrong name or password")
	}
	return nil
}
