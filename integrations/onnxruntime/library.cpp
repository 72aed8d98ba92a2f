// The library's entry point, which describes the operators to ONNX Runtime.
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>

#include "os/os.hpp"
#include "runtime.hpp"

namespace ogive::onnx {
namespace {

// The runtime lends its threads but does not say how many it has, so the session's options do.
constexpr const char* kThreadsKey = "ogive.intra_op_num_threads";
constexpr const char* kThreadsVariable = "ORT_INTRA_OP_NUM_THREADS";  // the runtime's default
// Marks options that have the operators, since the runtime refuses a domain that comes twice.
constexpr const char* kRegisteredKey = "ogive.registered";

// Runs `body`, and turns an exception into the runtime's kind of error.
template <class Body>
OrtStatus* guarded(const char* name, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    const std::string message = std::string("ogive.") + name + ": " + error.what();
    return api->CreateStatus(ORT_INVALID_ARGUMENT, message.c_str());
  }
}

// A kernel, as the runtime holds it.
struct Instance {
  const char* name;
  std::int32_t threads;
  std::unique_ptr<Kernel> kernel;
};

// An operator, as the runtime reads it. It gives no shape inference, because the runtime shows an
// input of unknown rank as a scalar there. The converter records the shapes in the file.
class Description : public OrtCustomOp {
 public:
  Description(const Operator& definition, const std::atomic<std::int32_t>& threads)
      : OrtCustomOp{}, definition_(definition), threads_(threads) {
    using Op = const OrtCustomOp*;
    version = OGIVE_ORT_API_VERSION;
    GetName = [](Op op) { return of(op).name; };
    GetStartVersion = GetEndVersion = [](Op) { return 1; };
    GetExecutionProviderType = [](Op) { return "CPUExecutionProvider"; };

    GetInputTypeCount = [](Op op) { return of(op).inputs.size(); };
    GetInputType = [](Op op, std::size_t index) { return of(op).inputs[index].type; };
    GetInputCharacteristic = [](Op op, std::size_t index) { return of(op).inputs[index].presence; };
    GetInputMemoryType = [](Op, std::size_t) { return OrtMemTypeDefault; };
    GetOutputTypeCount = [](Op) { return std::size_t{1}; };
    GetOutputType = [](Op, std::size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
    GetOutputCharacteristic = [](Op, std::size_t) { return INPUT_OUTPUT_REQUIRED; };

    CreateKernelV2 = [](Op op, const OrtApi*, const OrtKernelInfo* info, void** instance) {
      return guarded(of(op).name, [&] {
        *instance = new Instance{of(op).name, static_cast<const Description*>(op)->threads_,
                                 of(op).create(Node(info))};
      });
    };
    KernelComputeV2 = [](void* opaque, OrtKernelContext* context) {
      const auto& instance = *static_cast<const Instance*>(opaque);
      return guarded(instance.name, [&] {
        Call call(context, instance.threads);
        instance.kernel->compute(call);
      });
    };
    KernelDestroy = [](void* instance) { delete static_cast<Instance*>(instance); };
  }

 private:
  static const Operator& of(const OrtCustomOp* op) {
    return static_cast<const Description*>(op)->definition_;
  }

  const Operator& definition_;
  const std::atomic<std::int32_t>& threads_;
};

// The operators for one object of session options. A kernel copies `threads` when it is made.
struct Registration {
  Registration() {
    succeed(api->CreateCustomOpDomain("ogive", &domain));
    for (const Operator& definition : operators()) {
      succeed(api->CustomOpDomain_Add(domain, &descriptions.emplace_back(definition, threads)));
    }
  }

  std::atomic<std::int32_t> threads = 1;
  std::list<Description> descriptions;
  OrtCustomOpDomain* domain = nullptr;
};

std::optional<std::string> entry(const OrtSessionOptions* options, const char* key) {
  int present = 0;
  succeed(api->HasSessionConfigEntry(options, key, &present));
  if (present == 0) return {};
  return read_string([&](char* text, std::size_t* size) {
    return api->GetSessionConfigEntry(options, key, text, size);
  });
}

std::int32_t parse_count(const std::string& text, const char* source) {
  const char* const end = text.data() + text.size();
  std::int32_t count = -1;
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0) {
    throw std::invalid_argument(std::string(source) + " must be a count, not '" + text + "'");
  }
  return count;
}

// It follows the runtime, which heeds neither OMP_NUM_THREADS nor OGIVE_NUM_THREADS.
std::int32_t thread_count(const OrtSessionOptions* options) {
  std::int32_t count = parse_count(entry(options, kThreadsKey).value_or("0"), kThreadsKey);
  const char* const variable = std::getenv(kThreadsVariable);
  if (count == 0 && variable != nullptr && *variable != '\0') {
    count = parse_count(variable, kThreadsVariable);
  }
  return count > 0 ? count : os::usable_processors();
}

void add_operators(OrtSessionOptions* options) {
  // Never freed: the runtime does not say when the last session that uses one has ended.
  static auto& registrations = *new std::map<const OrtSessionOptions*, Registration>;
  Registration& registration = registrations[options];
  registration.threads = thread_count(options);
  if (entry(options, kRegisteredKey)) return;
  succeed(api->AddCustomOpDomain(options, registration.domain));
  succeed(api->AddSessionConfigEntry(options, kRegisteredKey, "1"));
}

}  // namespace
}  // namespace ogive::onnx

extern "C" OGIVE_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                  const OrtApiBase* base) {
  using namespace ogive::onnx;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (api == nullptr) api = base->GetApi(OGIVE_ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message = "Ogive's operators need ONNX Runtime 1." +
                                std::to_string(OGIVE_ORT_API_VERSION) + " or newer";
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  return guarded("RegisterCustomOps", [&] { add_operators(options); });
}
