package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func usersFrom(t *testing.T, content string) (users, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "users")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return readUsers(path)
}

func TestUsersFileAsEditorsSaveIt(t *testing.T) {
	t.Parallel()
	const clean = "ada:2 spades\nzoë:a:b#ç\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, content := range []string{
		clean, wide, "\ufeff" + clean, strings.TrimSpace(clean), strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"# eve:left\n\n ada : 2 spades \t\nzoë:\ta:b#ç\n\n",
	} {
		all, err := usersFrom(t, content)
		if err != nil || len(all) != 2 || all.authenticate(t.Context(), "ada", "2 spades") != nil || all.authenticate(t.Context(), "zoë", "a:b#ç") != nil {
			t.Errorf("%q gives %d users, or other passwords: %v", content, len(all), err)
		}
		for name, password := range map[string]string{"ada": "2 spade", "zoë": "2 spades", "eve": "", "": ""} {
			if all.authenticate(t.Context(), name, password) == nil {
				t.Errorf("%q lets in %q with %q", content, name, password)
			}
		}
	}
}

func TestBadUsersFileIsRefusedWithoutShowingPasswords(t *testing.T) {
	t.Parallel()
	for content, message := range map[string]string{
		"":                        "names no user",
		"# ada:secret\n":          "names no user",
		"\nada secret\n":          "line 2: want NAME:PASSWORD",
		"secret: \n":              "line 1: want NAME:PASSWORD",
		":secret\n":               "line 1: want NAME:PASSWORD",
		"ada:x\r\nada:secret\r\n": "line 2: an earlier line",
		"zo\xeb:secret\n":         "line 1: it is not UTF-8",
		"a\x00:\x00b\x00":         "line 1: it is not UTF-8",
	} {
		_, err := usersFrom(t, content)
		if err == nil || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v; want %q", content, err, message)
		}
	}
}
