# What scripts/package builds with. All of it runs on glibc 2.28, as RHEL 8 has. The libraries are
# close to Debian 12's, since the tests run with those.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-64=2.28
  - gxx_linux-64=12
  - cmake=3.25
  - ninja
  - patchelf
  - pkg-config
  - python=3.12
  - pip
  - wheel
  - cli11=2.3
  - cppzmq=4.9
  - elfutils
  - fmt=9.1
  - libprotobuf=3.21
  - libsodium
  - nlohmann_json=3.11
  - prometheus-cpp=1.1
  - zlib
  # Later builds name terminfo's folders in hexadecimal, and so cannot read the host's.
  - ncurses=6.4
  # Later builds bring Kerberos and OpenSSL with them.
  - zeromq=4.3.5=h59595ed_1
