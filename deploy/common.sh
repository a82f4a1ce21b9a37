# What the set-up scripts share: installing packages, finding CUDA and building.
# Source it from the repository's root.
# shellcheck shell=bash disable=SC2034

build_dir=${RANKD_BUILD_DIR:-build}
build_packages=(build-essential cmake ninja-build pkg-config libuv1-dev nanopb libnanopb-dev
  protobuf-compiler python3-dev python3-protobuf libinih-dev libhttp-parser-dev libssl-dev
  libnghttp2-dev libcsv-dev)
test_packages=(check libsubunit-dev librandom123-dev python3-numpy python3-pytest systemd mandoc
  openssl python3-grpcio protobuf-compiler-grpc python3-h2 python3-seccomp)

# NVIDIA's installer does not put the toolkit on PATH.
PATH=$PATH:/usr/local/cuda/bin

step() {
  printf '\n== %s\n' "$*"
}

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    sudo "$@"
  fi
}

update_package_lists() {
  as_root apt-get update -qq || echo "Going on with the package lists that are here."
}

# Installs those of the Debian or Ubuntu packages that are missing.
install_packages() {
  if ! have dpkg-query; then
    echo "This is not Debian or Ubuntu, so it must already have the equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i\ * ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  step "Installing ${missing[*]}"
  ((EUID == 0)) || have sudo || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# install_python_tools FOLDER REQUIREMENT... makes a virtual environment that has them.
install_python_tools() {
  local folder=$1
  shift
  install_packages python3-venv
  [[ -x $folder/bin/pip ]] || /usr/bin/python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# The architectures of the GPUs here that rankd can use, as CMake lists them.
gpu_architectures() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    awk '/^[0-9]+\.[0-9]$/ && $1 >= 8 { sub(/\./, ""); print $1 "-real" }' | sort -u | paste -sd ';'
}

# unpack_first_release FOLDER takes the source of release 0.1 from git, unless it is there already.
unpack_first_release() {
  local release=cfe4acef2f490d524592415602541ed88a2f070e
  [[ ! -d $1 ]] || return 0
  git cat-file -e "$release^{commit}" 2>/dev/null ||
    die "release 0.1 is commit $release, which is not here; use a git clone with the whole history (git fetch --unshallow)"
  mkdir -p "$1.unpacking"
  git archive "$release" | tar -x -C "$1.unpacking"
  mv "$1.unpacking" "$1"
}

# configure FOLDER [CMAKE_OPTION]... uses CUDA wherever there is nvcc, and compiles for the GPUs
# here, or else for sm_90 alone. The options override both.
configure() {
  local folder=$1 cuda=OFF architectures
  shift
  architectures=$(gpu_architectures)
  if have nvcc; then
    cuda=ON
  elif [[ -e /dev/nvidiactl ]]; then
    echo "This machine has an NVIDIA GPU, but no nvcc on PATH or in /usr/local/cuda, so rankd will"
    echo "serve from the CPU. To use the GPU, install the CUDA Toolkit and run this again."
  fi
  # As a variable, so that a folder made for another generator keeps it.
  CMAKE_GENERATOR=Ninja cmake -S . -B "$folder" --log-level=NOTICE -DRANKD_CUDA=$cuda \
    "-DCMAKE_CUDA_ARCHITECTURES:STRING=${architectures:-90}" "$@"
}

# build FOLDER [CMAKE_OPTION]...
build() {
  step "Building in $1"
  configure "$@"
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}
