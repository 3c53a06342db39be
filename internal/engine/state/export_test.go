package state

// CountGates returns how many topics have a gate.
func (k *Keeper) CountGates() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.gates)
}
