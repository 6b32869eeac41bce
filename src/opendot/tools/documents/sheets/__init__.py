"""Workbooks: reading by range, editing cells, and keeping formula values current."""
