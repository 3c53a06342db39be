// Package recordio reads and writes records as text, one to a line: either the
// bare value, or a JSON object that holds the whole record.
//
// Reading is lenient about how a file was saved (line endings, byte-order
// marks, UTF-16) and strict about what it says: input that could only be stored
// by dropping or changing part of it is an error that names its line.
// Malformed UTF-16 is the exception: x/text's decoder reads it as U+FFFD.
package recordio
