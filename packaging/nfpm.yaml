# The .deb and the .rpm. packaging/pack sets the variables.
name: muster
version: ${VERSION}
arch: ${ARCH}
platform: linux
section: science
priority: optional
maintainer: The Muster authors
license: Apache-2.0
description: |-
  Fault-tolerant runtime for MPI jobs and task farms
  Muster runs task farms and MPI jobs on the nodes of a batch allocation, a
  hostfile or one machine. Its daemons elect a head and replicate their state,
  so jobs go on when the head dies.

overrides:
  deb:
    depends: [libc6]
  rpm:
    depends: [glibc]

rpm:
  # Not the name of whichever machine built it.
  buildhost: localhost

contents:
  - {src: "${TREE}/bin/muster", dst: /usr/bin/muster, expand: true}
  - {src: "${TREE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${TREE}/share/doc/muster", dst: /usr/share/doc/muster, type: tree, expand: true}
  - {src: "${TREE}/share/doc/muster/NOTICE", dst: /usr/share/doc/muster/copyright, packager: deb, expand: true}
  - {src: "${TREE}/share/systemd/user/muster.service", dst: /usr/lib/systemd/user/, expand: true}
  - {src: "${TREE}/share/bash-completion/completions/muster", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${TREE}/share/fish/vendor_completions.d/muster.fish", dst: /usr/share/fish/vendor_completions.d/, expand: true}
  # Debian's zsh does not search site-functions under /usr.
  - {src: "${TREE}/share/zsh/site-functions/_muster", dst: /usr/share/zsh/vendor-completions/, packager: deb, expand: true}
  - {src: "${TREE}/share/zsh/site-functions/_muster", dst: /usr/share/zsh/site-functions/, packager: rpm, expand: true}
