mpix_add_unit_test(aggregators mpix_core LABELS everyday)
