"""Where the data sets come from. README.md credits their makers."""

import re
from dataclasses import dataclass
from pathlib import Path

import pooch

Files = dict[str, Path]


@dataclass(frozen=True)
class Source:
    folder: str
    home: str
    checksums: dict[str, str]  # SHA-256, by file name
    members: tuple[str, ...] = ()  # the files inside, if the download is a tar archive of `folder`

    @property
    def origin(self) -> str:
        if self.members:
            return f"The data is in {', '.join(self.checksums)}, from {self.home}"
        return f"The data is from {self.home}"

    def find(self, data: Path) -> Files:
        """In `data`'s subfolder for this set, or in `data` itself."""
        folder = data / self.folder if (data / self.folder).is_dir() else data
        files = {name: folder / name for name in self.members or self.checksums}
        if missing := [name for name, path in files.items() if not path.is_file()]:
            raise OSError(
                f"found no {', '.join(missing)} in {data / self.folder} or {data}. {self.origin}"
            )
        return files

    def download(self, cache: Path) -> Files:
        store = pooch.create(cache / self.folder, self.home, registry=self.checksums)
        try:
            paths = [store.fetch(name) for name in self.checksums]
        except OSError as error:
            raise OSError(
                f"could not download from {self.home} ({error}). Put "
                f"{', '.join(self.members or self.checksums)} in a folder, and name it with --data"
            ) from None
        if self.members:  # each time, since an interrupt may have left a file short
            pooch.Untar(extract_dir="..")(paths[0], "update", store)
        return self.find(cache)


class Timit:
    """The licensed corpus has TRAIN/DR1/FCJF0/SI648.WAV, and the sample dr1-fvmh0/si836.wav."""

    origin = (
        "TIMIT is licensed by the Linguistic Data Consortium (LDC93S1), "
        "and NLTK's data has a free sample in corpora/timit"
    )
    # It leaves out SA1 and SA2, the two sentences that every speaker reads.
    _NAME = re.compile(r"(?:(train|test)/dr\d/|dr\d-)([fm][a-z]{3}\d/s[ix]\d+\.(wav|phn))$")

    def find(self, data: Path) -> Files:
        """At any depth. A key is like "train/fcjf0/si648.wav"; the sample is all "train"."""
        files = {}
        for path in (data / "timit" if (data / "timit").is_dir() else data).rglob("*"):
            if match := self._NAME.search(path.absolute().as_posix().lower()):
                files[f"{match[1] or 'train'}/{match[2]}"] = path
        if not files:
            raise OSError(f"found no TIMIT .wav and .phn files under {data}. {self.origin}")
        for name, path in files.items():
            other = ".phn" if name.endswith(".wav") else ".wav"
            if name[:-4] + other not in files:
                raise OSError(f"found no {other} file for {path}. {self.origin}")
        return dict(sorted(files.items()))

    def download(self, cache: Path) -> Files:
        raise OSError(f"name a folder of TIMIT's recordings with --data. {self.origin}")


TIMIT = Timit()

_GITHUB = "https://raw.githubusercontent.com"

MNIST = Source(
    "mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    {
        "train-images-idx3-ubyte.gz": (
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        "train-labels-idx1-ubyte.gz": (
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
        "t10k-images-idx3-ubyte.gz": (
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
        "t10k-labels-idx1-ubyte.gz": (
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
        ),
    },
)
TWEETS = Source(
    "twitter_pos",
    f"{_GITHUB}/hendrycks/GELUs/2726505c4767eed99dfd89ce0f836fbca44d6a6d/data/Tweets/",
    {
        "tweets-train.txt": "0eeb02801b1097aa32bfac490a61c0919c9e74f2c74dd0048b520041bf218f7c",
        "tweets-dev.txt": "304eedc25cf601111ed2daac954092a026e11bc515effda8f9de09616e91dbc8",
        "tweets-devtest.txt": "5bb2323a63a17d073468b9436980232e2e7b92d0dc1e5e46e722aae189229e3c",
    },
)
CIFAR10 = Source(
    "cifar-10-batches-bin",
    "https://www.cs.toronto.edu/~kriz/",
    {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"),
)
SHAKESPEARE = Source(
    "tinyshakespeare",
    f"{_GITHUB}/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/",
    {"input.txt": "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"},
)
WIKITEXT = Source(
    "wikitext2",
    f"{_GITHUB}/pytorch/examples/77f55b912142e11fcfdf5b530231fb9c52f181e8"
    "/word_language_model/data/wikitext-2/",
    {"test.txt": "d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0"},
)
