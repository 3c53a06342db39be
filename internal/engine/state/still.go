package state

// Still calls do while no commit, cut or other change to the state is under way.
// It returns how many records a writable open would then append to the state, to
// forget the groups' progress in the topics that do not exist.
func (k *Keeper) Still(exists func(topic [16]byte) bool, do func()) (strays int64) {
	k.rounds.Lock()
	defer k.rounds.Unlock()
	do()
	_ = k.Look(func(t *Table) { // a damaged state is left as it is
		strays = int64(len(t.places(func(at place) bool { return !exists(at.Topic) })))
	})
	return strays
}
