//! The four PROGRS traits, their registry, the reward pipeline and the default components.
