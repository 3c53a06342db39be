package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/furrow/furrow/internal/command/recordio"
)

// readLines returns a small file's lines, whatever encoding and line ends an editor has given them.
func readLines(path string) (lines []string, err error) {
	const maxBytes = 16 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read, so a failed close loses nothing
	limited := &io.LimitedReader{R: file, N: maxBytes}
	for reader := recordio.NewReader(limited, recordio.ReaderOptions{MaxRecordBytes: maxBytes}); ; {
		switch line, err := reader.Read(); {
		case limited.N == 0:
			return nil, fmt.Errorf("cannot read %s: it is over %s", path, exactSize(maxBytes))
		case errors.Is(err, io.EOF):
			return lines, nil
		case err != nil:
			return nil, fmt.Errorf("cannot read %s: %w", path, err)
		default:
			lines = append(lines, strings.Split(string(line.Value), "\r")...)
		}
	}
}

// readText returns a small file's lines that are not blank, joined by LF.
func readText(path string) (string, error) {
	lines, err := readLines(path)
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }), "\n"), err
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := readText(certFile)
	key, keyErr := readText(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return pair, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return pair, nil
}
