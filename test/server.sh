# shellcheck shell=bash disable=SC2034
# Sourced by the scripts beside it: finds PostgreSQL, builds the extension and stages it.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A make that called us must not pass its goals and job server on to ours.
unset MAKEFLAGS MAKELEVEL MFLAGS

# The server refuses to run as root.
as_server=()
((EUID != 0)) || as_server=(setpriv --reuid postgres --regid postgres --init-groups)

# Prints the folder of the distribution's newest PostgreSQL, installed with its headers if need be.
distribution_postgres() {
	compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || "$repo/test/need" postgresql || return
	local newest
	newest=$(printf '%s\n' /usr/lib/postgresql/*/bin/postgres | cut -d/ -f5 | sort -V | tail -1)
	"$repo/test/need" gcc libc6-dev "postgresql-server-dev-$newest" || return
	echo "/usr/lib/postgresql/$newest"
}

# Sets PG_CONFIG, bindir, sharedir, pkglibdir and build, the folder for this server's objects.
find_postgres() {
	PG_CONFIG=$(command -v "${PG_CONFIG:-pg_config}" || echo "${PG_CONFIG:-}")
	case $PG_CONFIG in
	'' | pg_config | /usr/bin/pg_config | /bin/pg_config)
		PG_CONFIG=$(distribution_postgres)/bin/pg_config ;;
	/usr/lib/postgresql/*)
		local wanted
		wanted=$(cut -d/ -f5 <<<"$PG_CONFIG")
		"$repo/test/need" gcc libc6-dev "postgresql-$wanted" "postgresql-server-dev-$wanted" ;;
	*)
		PG_CONFIG=$(realpath -s "$PG_CONFIG")
		((EUID != 0)) || "$repo/test/need" postgresql-common ;; # for the user postgres
	esac

	local major
	major=$("$PG_CONFIG" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
	if ((major < 15)); then
		echo "knn_borel needs PostgreSQL 15 or later, and $PG_CONFIG is $major: set PG_CONFIG." >&2
		return 1
	fi
	bindir=$("$PG_CONFIG" --bindir)
	sharedir=$("$PG_CONFIG" --sharedir)
	pkglibdir=$("$PG_CONFIG" --pkglibdir)
	build=$repo/build/pg$major${SANITIZE:+-sanitize}
}

# mirror_postgres ROOT: an installation under ROOT, made of links to the real one, that can be added to.
mirror_postgres() {
	local root=$1 folder
	for folder in "$sharedir/extension" "$bindir" "$sharedir" "$pkglibdir"; do
		mkdir -p "$root$folder"
		find "$folder/" -mindepth 1 -maxdepth 1 ! -name extension ! -name 'knn_borel*' \
			-exec ln -st "$root$folder" {} +
	done

	# These find the rest of the installation from where they really are.
	cp --remove-destination "$bindir"/{postgres,initdb,pg_ctl,pg_config} "$root$bindir"
	cp --remove-destination "$sharedir/postgresql.conf.sample" "$root$sharedir"

	# conda's do not: their paths are written in at install time, into room padded with zeros.
	if [[ $("$root$bindir/pg_config" --sharedir) == "$sharedir" ]]; then
		ROOT=$root SHARE=$sharedir LIB=$pkglibdir perl -0777 -pi -e '
			my $room = length $ENV{ROOT};
			s/(\Q$ENV{SHARE}\E|\Q$ENV{LIB}\E)\0{$room}(?=\0)/$ENV{ROOT}$1/g
		' "$root$bindir"/{postgres,initdb,pg_config}
	fi
}

# install_extension ROOT: builds in $build, from links to the sources, and installs under ROOT.
install_extension() (
	mkdir -p "$build/objects"
	cd "$build/objects" || exit
	exec 9>.lock
	flock 9
	find . \( -type l -o -name '*.so' -o -name '*.sql' \) -delete
	# What a plain `make` left in the checkout is not ours to use, or to overwrite.
	(cd "$repo" && find Makefile knn_borel.control src sql -type f ! -name '*.[od]' \
		! -path 'sql/knn_borel--*') | while read -r file; do
		[[ $file != */* || -d ${file%/*} ]] || mkdir -p "${file%/*}"
		ln -s "$repo/$file" "$file"
	done
	make -s -j"$(nproc)" install PG_CONFIG="$PG_CONFIG" DESTDIR="$1" \
		COPT="${COPT:-}${SANITIZE:+ -g -fsanitize=address,undefined -fno-sanitize-recover=all}" >&2
)

# Makes a folder that the server's user may enter, and prints its name.
new_workdir() {
	local dir
	dir=$(mktemp -d -t knn_borel.XXXXXX)
	((EUID != 0)) || chown postgres: "$dir"
	echo "$dir"
}
