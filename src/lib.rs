//! PROGRS.
