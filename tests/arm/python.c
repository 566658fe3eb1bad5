/* The Python interpreter, as a program that is linked like the tests' own. */
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }
