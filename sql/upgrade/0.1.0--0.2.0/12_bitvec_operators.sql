-- Comparisons of bitvec may run before a row security policy.

ALTER FUNCTION @extschema@.bitvec_eq(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;
ALTER FUNCTION @extschema@.bitvec_ne(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;
ALTER FUNCTION @extschema@.bitvec_lt(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;
ALTER FUNCTION @extschema@.bitvec_le(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;
ALTER FUNCTION @extschema@.bitvec_gt(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;
ALTER FUNCTION @extschema@.bitvec_ge(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;
ALTER FUNCTION @extschema@.bitvec_cmp(@extschema@.bitvec, @extschema@.bitvec) LEAKPROOF;

