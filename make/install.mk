# make install [PREFIX=/usr/local] [DESTDIR=...]   installs the library, its headers, mxnet.pc and a CMake package
# make uninstall [PREFIX=...]                      removes them

PREFIX ?= /usr/local

# A shell other than bash leaves the tilde of PREFIX=~/x as it is.
INSTALL_ROOT = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
INSTALLED_HEADERS = $(shell find include -name '*.h')
CMAKE_FILES = mxnetConfig.cmake mxnetConfigVersion.cmake

.PHONY: install uninstall

install: build
	install -D -m 755 "$(LIBRARY)" "$(INSTALL_ROOT)/lib/libmxnet.so"
	for header in $(INSTALLED_HEADERS); do install -D -m 644 $$header "$(INSTALL_ROOT)/$$header" || exit; done
	install -D -m 644 -t "$(INSTALL_ROOT)/lib/pkgconfig" make/install/mxnet.pc
	install -D -m 644 -t "$(INSTALL_ROOT)/lib/cmake/mxnet" $(addprefix make/install/,$(CMAKE_FILES))

uninstall:
	cd "$(INSTALL_ROOT)" && rm -f lib/libmxnet.so lib/pkgconfig/mxnet.pc $(INSTALLED_HEADERS) \
	  $(addprefix lib/cmake/mxnet/,$(CMAKE_FILES))
