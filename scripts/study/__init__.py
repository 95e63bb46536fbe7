"""Measures the verdicts: false alarms on correct back ends, and planted faults that are caught."""
