//! Internal to warpsmith: the compiler's intermediate representation.
