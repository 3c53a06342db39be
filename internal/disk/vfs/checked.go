package vfs

// Checked returns fsys with check called before each call that changes a name or
// opens a file for writing. If check fails, the call is not made.
func Checked(fsys FS, check func() error) FS { return checked{fsys, check} }

type checked struct {
	FS
	check func() error
}

func (c checked) Open(name string, mode Mode) (File, error) {
	if mode != Read {
		if err := c.check(); err != nil {
			return nil, err
		}
	}
	return c.FS.Open(name, mode)
}

func (c checked) Mkdir(name string) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.FS.Mkdir(name)
}

func (c checked) Rename(from, to string) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.FS.Rename(from, to)
}

func (c checked) Remove(name string) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.FS.Remove(name)
}
