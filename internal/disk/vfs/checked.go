package vfs

// Checked returns fsys with check called before each call that changes a name or
// opens a file for writing. It gets the name, which for a rename is the new one. If
// check fails, the call is not made.
func Checked(fsys FS, check func(name string) error) FS { return checked{fsys, check} }

type checked struct {
	FS
	check func(name string) error
}

func (c checked) Open(name string, mode Mode) (File, error) {
	if mode != Read {
		if err := c.check(name); err != nil {
			return nil, err
		}
	}
	return c.FS.Open(name, mode)
}

func (c checked) Mkdir(name string) error {
	if err := c.check(name); err != nil {
		return err
	}
	return c.FS.Mkdir(name)
}

func (c checked) Rename(from, to string) error {
	if err := c.check(to); err != nil {
		return err
	}
	return c.FS.Rename(from, to)
}

func (c checked) Remove(name string) error {
	if err := c.check(name); err != nil {
		return err
	}
	return c.FS.Remove(name)
}
