package segment

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"

	"github.com/furrow/furrow/segment/batch"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksumHolds reports whether the bytes from start to end have the checksum
// that the header at start states.
func (s *Scanner) checksumHolds(start, end int64) (bool, error) {
	header, err := s.view(start, batch.HeaderSize)
	if err != nil || len(header) < batch.HeaderSize || end-start < batch.HeaderSize || end-start > math.MaxInt32 {
		return false, err
	}
	stated := binary.BigEndian.Uint32(header[atCRC:])
	if s.marks != nil && end-start > 2*markStride {
		sum, whole, err := s.marks.checksum(s, start+atCovered, end)
		return whole && sum == stated, err
	}
	sum, whole, err := s.addToChecksum(0, start+atCovered, end)
	return whole && sum == stated, err
}

// addToChecksum reads the bytes from pos to end piece by piece, and reports
// whether they are all there.
func (s *Scanner) addToChecksum(sum uint32, pos, end int64) (_ uint32, whole bool, _ error) {
	for pos < end {
		piece, err := s.view(pos, 1)
		if err != nil || len(piece) == 0 {
			return 0, false, err
		}
		piece = piece[:min(int64(len(piece)), end-pos)]
		sum, pos = crc32.Update(sum, castagnoli, piece), pos+int64(len(piece))
	}
	return sum, true, nil
}

const markStride = 8 << 10

// marks gives the checksum of a long stretch for the price of reading its ends.
// A search past damage meets many false headers, by chance in compressed data,
// and each may claim the rest of the file: reading every claim through would
// take quadratic time.
type marks struct {
	origin int64
	sums   []uint32 // sums[i] covers i strides from origin
	far    Scanner  // reads ahead, so that the search keeps its buffer
}

func newMarks(file io.ReaderAt, span Span) *marks {
	return &marks{origin: span.Position, sums: []uint32{0}, far: Scanner{Span: span, ReadSize: markStride, window: window{file: file}}}
}

func (m *marks) position(i int) int64 { return m.origin + int64(i)*markStride }

// checksum needs a stretch of at least a stride, and reads its start from near.
func (m *marks) checksum(near *Scanner, start, end int64) (sum uint32, whole bool, err error) {
	first, last := int((start-m.origin+markStride-1)/markStride), int((end-m.origin)/markStride)
	for i := len(m.sums) - 1; i < last; i++ {
		if sum, whole, err = m.far.addToChecksum(m.sums[i], m.position(i), m.position(i+1)); !whole {
			return 0, false, err
		}
		m.sums = append(m.sums, sum)
	}
	if sum, whole, err = near.addToChecksum(0, start, m.position(first)); !whole {
		return 0, false, err
	}
	// A CRC is linear: two sums that go on over the same bytes end up apart by
	// their difference, shifted by as many bits.
	sum = m.sums[last] ^ shift(sum^m.sums[first], 8*(m.position(last)-m.position(first)))
	return m.far.addToChecksum(sum, m.position(last), end)
}

// shift multiplies sum by x to the power of bits. Like [multiply], it works on
// polynomials modulo CRC-32C's, with the constant term in the top bit.
func shift(sum uint32, bits int64) uint32 {
	for power := uint32(1 << 30); bits > 0; bits, power = bits>>1, multiply(power, power) {
		if bits&1 != 0 {
			sum = multiply(sum, power)
		}
	}
	return sum
}

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
