package link

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// makePrivateDir admits only this user, the system and the administrators. What is made in
// the directory inherits that, and keeps it when it is moved.
func makePrivateDir(path string) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;" + user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return err
	}
	attributes := windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	return os.NewSyscallError("CreateDirectory", windows.CreateDirectory(name, &attributes))
}
