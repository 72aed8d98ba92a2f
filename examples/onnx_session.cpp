// Runs a converted text model on one query: onnx_session libogive_onnx.so model.onnx
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <cstdio>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: onnx_session LIBRARY MODEL\n", stderr);
    return 2;
  }
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);
  options.AddConfigEntry("ogive.intra_op_num_threads", "2");  // before the library is registered
  options.RegisterCustomOpsLibrary(argv[1]);
  Ort::Session session(environment, argv[2], options);

  // "hello world", in BERT's vocabulary.
  std::vector<std::int64_t> columns[] = {{101, 7592, 2088, 102}, {1, 1, 1, 1}, {0, 0, 0, 0}};
  const char* input_names[] = {"input_ids", "attention_mask", "token_type_ids"};
  const char* output_name = "last_hidden_state";
  const std::int64_t shape[] = {1, 4};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> inputs;
  for (auto& column : columns) {
    inputs.push_back(Ort::Value::CreateTensor(memory, column.data(), column.size(), shape, 2));
  }

  const auto outputs = session.Run({}, input_names, inputs.data(), inputs.size(), &output_name, 1);
  const auto* y = outputs[0].GetTensorData<float>();
  std::printf("%.9g %.9g %.9g\n", y[0], y[1], y[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
