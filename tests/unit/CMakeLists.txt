rankd_test(key_order SOURCES test_key_order.c LIBRARIES rk_oracle)
rankd_test(oracle SOURCES test_oracle.c LIBRARIES rk_oracle)
rankd_test(sampling SOURCES test_sampling.c LIBRARIES rk_oracle)
rankd_test(validation SOURCES test_validation.c LIBRARIES rk_contract)
