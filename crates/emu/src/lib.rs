//! Internal to warpsmith: a SASS emulator.
