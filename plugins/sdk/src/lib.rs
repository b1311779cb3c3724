//! The progrs plugin ABI: export components from a dynamic library, and load them.
