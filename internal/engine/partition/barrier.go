package partition

// BoundsAfterRemoval is Bounds, once any removal of records that is under way has
// ended. Retention asks the store what is consumed and moves the start as one such
// removal, so the start reflects every answer that the store has given so far.
func (p *Partition) BoundsAfterRemoval() (start, end int64) {
	p.changeMu.Lock()
	p.changeMu.Unlock() //nolint:staticcheck // it only waits for the holder
	return p.Bounds()
}
