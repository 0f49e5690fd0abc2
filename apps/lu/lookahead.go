package lu

// This file says how far the panels may run ahead of the updates. The further they
// do, the longer a node can be late, or a link slow, before the others wait. But
// each panel stays in memory until the last cell has used it.

import "sort"

// panelBudget is the memory for the panels in use, in multiples of the first. It
// decides which acks a checkpoint has, so it belongs to the [format].
const panelBudget = 3

// firstBlockedPanel returns the first panel that must wait until every cell has finished
// a step. Panels shrink as the job goes on, so more of them fit the budget.
func (l layout) firstBlockedPanel(step int) int {
	return step + panelBudget*l.steps/max(1, l.steps-step)
}

// acksNeeded counts the acks that a panel waits for: one from each cell to its right.
// The cells of its own column send their rows instead. Only the first panel that a
// step blocks needs acks, as later ones wait for that panel.
func (l layout) acksNeeded(panel int) int {
	step := sort.Search(panel, func(step int) bool { return l.firstBlockedPanel(step) >= panel })
	if l.firstBlockedPanel(step) != panel {
		return 0
	}
	return len(l.active(step)) * (l.cols() - 1 - panel)
}
