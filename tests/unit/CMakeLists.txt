rankd_test(copy_turns SOURCES test_copy_turns.c ../../daemon/engine/cuda/copy_turns.c
           LIBRARIES rk_contract)
rankd_test(encoders SOURCES test_encoders.c LIBRARIES rk_wire rk_oracle)
rankd_test(key_order SOURCES test_key_order.c LIBRARIES rk_oracle)
rankd_test(oracle SOURCES test_oracle.c LIBRARIES rk_oracle)
rankd_test(polling SOURCES test_polling.c LIBRARIES rk_contract)
rankd_test(sampling SOURCES test_sampling.c LIBRARIES rk_oracle)
rankd_test(validation SOURCES test_validation.c LIBRARIES rk_contract)
