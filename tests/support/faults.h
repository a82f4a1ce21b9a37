/* Allocations that fail on a countdown. rk_test_faults wraps malloc, calloc, strdup and mmap. */
#ifndef RK_TEST_FAULTS_H
#define RK_TEST_FAULTS_H

#include <stdbool.h>

/* Lets `count` allocations succeed, on any thread, and fails the next one. */
void faults_arm(int count);

/* Returns whether that allocation was reached. */
bool faults_disarm(void);

#endif
