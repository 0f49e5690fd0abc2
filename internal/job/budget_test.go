package job

import "testing"

func TestJobsShareABudget(t *testing.T) {
	b := NewBudget(100)
	one, other := Allowance{Of: b}, Allowance{Of: b}
	if !one.Set(70) || other.Set(31) || !other.Set(30) || one.Set(71) || one.Capacity() != 70 {
		t.Error("the allowances do not add up to the budget")
	}
	if !one.Set(0) || other.Capacity() != 100 {
		t.Error("what one job gives back does not reach the other")
	}
	if !b.AddCopy(70) || b.AddCopy(1) || !one.Set(10) || b.Spare() != -10 {
		t.Error("copies do not get just what cells leave, and give way to them")
	}
}
