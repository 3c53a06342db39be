package state

// CountGates returns how many topics have a gate.
func (k *Keeper) CountGates() int {
	k.gates.mu.Lock()
	defer k.gates.mu.Unlock()
	return len(k.gates.byTopic)
}
