package lu

// This file says how far the panels may run ahead of the updates. The further they
// do, the longer a node can be late, or a link slow, before the others wait. But
// each panel stays in memory until the last cell has used it.

import "sort"

// panelBudget is the memory for the panels in use, in multiples of the first. It
// decides which acks a checkpoint has, so it belongs to the [format].
const panelBudget = 3

// barred returns the first panel that must wait until every cell is through a step.
// Panels shrink, so more of them fit the budget as the steps get shorter, and
// delays would count for more.
func (l layout) barred(step int) int {
	return step + panelBudget*l.steps/max(1, l.steps-step)
}

// acksNeeded counts the cells to the right of a panel that report to it. The others
// must have ended the step for the panel to be gathered. A panel that is not the
// first to wait for a step needs none: it comes after the one that is.
func (l layout) acksNeeded(panel int) int {
	step := sort.Search(panel, func(step int) bool { return l.barred(step) >= panel })
	if l.barred(step) != panel {
		return 0
	}
	return len(l.active(step)) * (l.cols() - 1 - panel)
}
