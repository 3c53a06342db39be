package sidefile

import "encoding/binary"

// Marshal returns a whole state file, with s in both slots.
func (s State) Marshal() []byte {
	data := make([]byte, slotStride+mostBytes)
	copy(data, wrap(stateTag, slot{0, s}))
	copy(data[slotStride:], wrap(stateTag, slot{1, s}))
	return data
}

// MarshalAborts returns a whole list of aborts.
func MarshalAborts(aborts []Abort) []byte {
	data, _ := binary.Append(nil, be, aborts) // fails only for types without a fixed size
	return data
}
