/* A library that the tests ask to share. */
int common_variable;
