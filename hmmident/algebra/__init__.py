"""Linear algebra over the rationals, prime fields and floats, behind one small interface; and expressions."""
