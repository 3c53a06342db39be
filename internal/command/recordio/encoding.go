package recordio

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding reports input that starts with a byte-order mark and cannot be
// decoded as the mark says.
var ErrEncoding = errors.New("bad text encoding")

const (
	markUTF8    = "\xef\xbb\xbf"
	markUTF16LE = "\xff\xfe"
	markUTF16BE = "\xfe\xff"
	markUTF32LE = "\xff\xfe\x00\x00"
	markUTF32BE = "\x00\x00\xfe\xff"
)

// decodeText consumes the byte-order mark, if in has one, and returns the text
// after it as UTF-8. Unmarked input is passed on byte for byte.
func decodeText(in *bufio.Reader) (*bufio.Reader, error) {
	mark, err := peekMark(in)
	if err != nil {
		return nil, err
	}
	if _, err := in.Discard(len(mark)); err != nil {
		return nil, err
	}
	switch mark {
	case markUTF16LE:
		return decodeUTF16(in, unicode.LittleEndian, binary.LittleEndian), nil
	case markUTF16BE:
		return decodeUTF16(in, unicode.BigEndian, binary.BigEndian), nil
	case markUTF32LE, markUTF32BE:
		return nil, fmt.Errorf("%w: UTF-32 is not supported; save the file as UTF-8", ErrEncoding)
	}
	return in, nil
}

// peekMark waits for another byte only while those so far could start a mark,
// so that a short first line from a live source is not held back.
func peekMark(in *bufio.Reader) (string, error) {
marks:
	// The UTF-16 little-endian mark is a prefix of the UTF-32 one, so it comes later.
	for _, mark := range []string{markUTF8, markUTF32LE, markUTF32BE, markUTF16LE, markUTF16BE} {
		for n := 1; n <= len(mark); n++ {
			head, err := in.Peek(n)
			if err != nil && !errors.Is(err, io.EOF) {
				return "", err
			}
			if string(head) != mark[:n] {
				continue marks
			}
		}
		return mark, nil
	}
	return "", nil
}

func decodeUTF16(in io.Reader, endianness unicode.Endianness, order binary.ByteOrder) *bufio.Reader {
	decoder := unicode.UTF16(endianness, unicode.IgnoreBOM).NewDecoder()
	return bufio.NewReaderSize(transform.NewReader(in, strictUTF16{decoder, order}), readBufferBytes)
}

// strictUTF16 shows its decoder only well-formed input, because the decoder
// would put U+FFFD in place of anything else without a word.
type strictUTF16 struct {
	transform.Transformer
	order binary.ByteOrder
}

func (s strictUTF16) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	whole, malformed := s.wellFormedPrefix(src)
	nDst, nSrc, err = s.Transformer.Transform(dst, src[:whole], true)
	switch {
	case err != nil || whole == len(src):
		return nDst, nSrc, err
	case malformed:
		err = fmt.Errorf("%w: UTF-16 surrogate %04X lacks its other half", ErrEncoding, s.order.Uint16(src[whole:]))
	case atEOF:
		err = fmt.Errorf("%w: UTF-16 input ends in the middle of a character", ErrEncoding)
	case nSrc > 0:
		// On ErrShortSrc, transform.Reader waits for input before it hands over what is decoded.
		err = transform.ErrShortDst
	default:
		err = transform.ErrShortSrc
	}
	return nDst, nSrc, err
}

// wellFormedPrefix returns the length of the whole characters that start src,
// and whether what follows them is wrong rather than merely incomplete.
func (s strictUTF16) wellFormedPrefix(src []byte) (n int, malformed bool) {
	for n+2 <= len(src) {
		unit := rune(s.order.Uint16(src[n:]))
		switch {
		case !utf16.IsSurrogate(unit):
			n += 2
		case isLowSurrogate(unit):
			return n, true
		case n+4 > len(src):
			return n, false
		case !isLowSurrogate(rune(s.order.Uint16(src[n+2:]))):
			return n, true
		default:
			n += 4
		}
	}
	return n, false
}

func isLowSurrogate(r rune) bool { return 0xdc00 <= r && r <= 0xdfff }
