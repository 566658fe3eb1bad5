//! Sampled device timing, and the advice of `report`.
