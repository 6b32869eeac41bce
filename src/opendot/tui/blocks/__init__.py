"""The parts of the transcript. Each lays itself out as lines, and none is a widget."""
