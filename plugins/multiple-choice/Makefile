CFLAGS ?= -O2 -g -Wall -Wextra
PROGRS ?= progrs
INCLUDE ?= ../sdk/include

libmultiple_choice.so: multiple_choice.c $(INCLUDE)/progrs_plugin.h
	$(CC) $(CFLAGS) -std=c11 -I$(INCLUDE) -shared -fPIC -fvisibility=hidden -o $@ multiple_choice.c $(LDFLAGS) -lm

test: libmultiple_choice.so
	$(PROGRS) plugin check $< --cases cases.jsonl

clean:
	rm -f libmultiple_choice.so

.PHONY: test clean
