CFLAGS ?= -O2 -g -Wall -Wextra
PROGRS ?= progrs

lib@NAME@.so: plugin.c progrs_plugin.h
	$(CC) $(CFLAGS) -std=c11 -shared -fPIC -fvisibility=hidden -o $@ plugin.c $(LDFLAGS) -lm

test: lib@NAME@.so
	$(PROGRS) plugin check $< --cases cases.jsonl

clean:
	rm -f lib@NAME@.so

.PHONY: test clean
