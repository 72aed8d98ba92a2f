// The feed-forward block's workspace, and the calls that its C interface refuses.
#include <string>

#include "ffn_block.hpp"

namespace ogive::test {
namespace {

struct FfnApi : ::testing::Test {
  [[nodiscard]] std::size_t bytes_for(std::int64_t tokens) const {
    std::size_t bytes = 0;
    check(ogive_ffn_workspace(&block.weights, tokens, &bytes, &block.options));
    return bytes;
  }

  void expect_refused(ogive_status status, const std::string& message) {
    const std::vector<double> before = block.y.values();
    EXPECT_EQ(
        ogive_ffn(OGIVE_GELU, &x, weights, &y, workspace.data(), workspace.size(), &block.options),
        status);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, message, ogive_last_error());
    EXPECT_EQ(block.y.values(), before);
  }

  Block block{{.tokens = 3, .in = 5, .hidden = 700, .out = 4, .gated = true}};
  ogive_view x = block.x.view();
  ogive_view y = block.y.view();
  const ogive_ffn_weights* weights = &block.weights;
  std::vector<std::byte> bytes = std::vector<std::byte>(bytes_for(3));
  std::span<std::byte> workspace = bytes;
};

TEST_F(FfnApi, WorkspaceServesFewerTokensAndIsBounded) {
  for (std::int64_t tokens = 0; tokens < 400; ++tokens) {
    EXPECT_LE(bytes_for(tokens), bytes_for(tokens + 1)) << tokens;
  }
  EXPECT_EQ(bytes_for(INT64_MAX), bytes_for(192));
  EXPECT_LT(bytes_for(INT64_MAX), 1 << 20);
}

TEST_F(FfnApi, RefusesAWorkspaceThatIsShortOrOverlapsAnArray) {
  workspace = workspace.first(bytes.size() - 1);
  expect_refused(OGIVE_INVALID_ARGUMENT, "but needs " + std::to_string(bytes.size()));
  workspace = bytes;
  x.data = bytes.data();
  expect_refused(OGIVE_INVALID_ARGUMENT, "the workspace overlaps x");
}

TEST_F(FfnApi, NamesBothShapesOfAMismatch) {
  x.cols = 4;
  expect_refused(OGIVE_INVALID_ARGUMENT, "x has shape (3, 4) but up has shape (5, 700)");
  const ogive_view turned = ogive_transposed(block.down.view());
  block.weights.down = &turned;
  block.weights.down_bias = nullptr;
  expect_refused(OGIVE_INVALID_ARGUMENT, "down has shape (4, 700) but up has shape (5, 700)");
}

TEST_F(FfnApi, RefusesMissingOrUninitialisedWeights) {
  block.weights.up = nullptr;
  expect_refused(OGIVE_INVALID_ARGUMENT, "up is null");
  block.weights.size = 0;
  expect_refused(OGIVE_INVALID_ARGUMENT, "start from OGIVE_FFN_WEIGHTS_INIT");
  weights = nullptr;
  expect_refused(OGIVE_INVALID_ARGUMENT, "weights is null");
}

TEST_F(FfnApi, RefusesAFieldFromALaterRelease) {
  struct Later {
    ogive_ffn_weights known;
    std::int64_t added;
  } later = {block.weights, 0};
  later.known.size = sizeof later;
  std::size_t size = 0;
  EXPECT_EQ(ogive_ffn_workspace(&later.known, 3, &size, nullptr), OGIVE_OK);
  later.added = 1;
  weights = &later.known;
  expect_refused(OGIVE_UNSUPPORTED, "newer than this library");
}

TEST_F(FfnApi, ReadsNoFieldPastTheStructOfRelease01) {
  block.weights.size = offsetof(ogive_ffn_weights, quantized_gate);
  block.weights.quantized_up = reinterpret_cast<const ogive_quantized*>(this);
  EXPECT_TRUE(agrees(block.run(), block.reference()));
}

TEST_F(FfnApi, RefusesOptionsThatItWouldIgnore) {
  block.options.dropout = 0.5;
  expect_refused(OGIVE_UNSUPPORTED, "options.dropout does not apply");
  block.options.device = OGIVE_DEVICE_CUDA;
  expect_refused(OGIVE_UNSUPPORTED, "runs on the CPU only");
}

TEST_F(FfnApi, RefusesASidePastTheLimit) {
  ogive_view wide = block.up.view();
  wide.cols = (std::int64_t{1} << 31) + 1;
  wide.col_stride = 0;
  block.weights.up = &wide;
  expect_refused(OGIVE_UNSUPPORTED, "the limit on a side is 2147483648");
}

TEST_F(FfnApi, RefusesAResultWhoseElementsOverlap) {
  y.row_stride = 0;
  expect_refused(OGIVE_INVALID_ARGUMENT, "the elements of y overlap one another");
}

}  // namespace
}  // namespace ogive::test
