# An ordinary makefile, which knows nothing of thread ranks.
program: main.o libarchive.a liblibrary.so
	$(CXX) main.o -L. -larchive -llibrary -Wl,-rpath,'$$ORIGIN' -o $@

libarchive.a: archive.o
	$(AR) rcs $@ $^

liblibrary.so: library.c
	$(CC) -shared -fPIC $^ -o $@
