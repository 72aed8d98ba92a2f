#include "tensors_host.hpp"

namespace ogive::python {
namespace {

constexpr std::int32_t kCpu = nb::device::cpu::value;
constexpr std::int32_t kCuda = nb::device::cuda::value;

// PyTorch's thread pool. A second OpenMP runtime in the process would fight it for the cores.
struct Pool {
  using Range = void (*)(std::int64_t begin, std::int64_t end, void* context);
  std::int32_t (*parallel_for)(std::int64_t begin, std::int64_t end, std::int64_t grain, Range body,
                               void* context);
  std::int32_t (*get_num_threads)(std::uint32_t* count);
};

void run_on_pool(void* pool, std::int64_t count, void (*task)(void*, std::int64_t),
                 void* argument) {
  auto one = [=](std::int64_t index) { task(argument, index); };
  const Pool::Range range = [](std::int64_t begin, std::int64_t end, void* context) {
    for (std::int64_t i = begin; i < end; ++i) (*static_cast<decltype(one)*>(context))(i);
  };
  // This reports only what the tasks throw, and they throw nothing.
  static_cast<Pool*>(pool)->parallel_for(0, count, 1, range, &one);
}

std::int32_t pool_threads(void* pool) {
  std::uint32_t count = 1;
  static_cast<Pool*>(pool)->get_num_threads(&count);
  return static_cast<std::int32_t>(count);
}

template <class Function>
Function find_function(nb::handle torch, const char* name) {
  void* function = PyLong_AsVoidPtr(
      nb::module_::import_("ogive._os").attr("address_in_torch")(torch, name).ptr());
  if (function == nullptr) {
    raise(PyExc_ImportError, "ogive.torch needs PyTorch 2.10 or newer, but version %S has no %s",
          torch.attr("__version__").ptr(), name);
  }
  return reinterpret_cast<Function>(function);
}

ogive_executor find_executor(nb::handle torch) {
  static Pool pool = {
      find_function<decltype(Pool::parallel_for)>(torch, "torch_parallel_for"),
      find_function<decltype(Pool::get_num_threads)>(torch, "torch_get_num_threads")};
  return {run_on_pool, pool_threads, &pool};
}

}  // namespace

Host::Host(nb::handle torch, nb::handle gpu_passes)
    : tensor_type_(nb::getattr(torch, "Tensor")),
      parameter_type_(nb::getattr(torch.attr("nn"), "Parameter")),
      is_negated_(nb::getattr(tensor_type_, "is_neg")),
      requires_grad_(nb::getattr(tensor_type_.attr("requires_grad"), "__get__").release()),
      grad_enabled_(nb::getattr(torch, "is_grad_enabled")),
      autocast_enabled_(nb::getattr(torch, "is_autocast_enabled")),
      cpu_(nb::str("cpu").release()),
      empty_like_(nb::getattr(torch, "empty_like")),
      new_empty_(nb::getattr(tensor_type_, "new_empty")),
      gpu_passes_(gpu_passes.inc_ref()),
      executor_(find_executor(torch)),
      start_event_(find_function<decltype(start_event_)>(torch, "aoti_record_function_start")),
      end_event_(find_function<decltype(end_event_)>(torch, "aoti_record_function_end")) {
  const nb::capsule table(tensor_type_.attr("__dlpack_c_exchange_api__"));
  exchange_ = static_cast<const Exchange*>(table.data("dlpack_exchange_api"));
  if (exchange_->major != 1) {
    raise(PyExc_ImportError, "ogive.torch reads DLPack 1, but PyTorch offers DLPack %u",
          exchange_->major);
  }
}

bool Host::has_kernels(nb::dlpack::device device) const {
  if (device.device_type != kCuda) return device.device_type == kCpu;
  return gpu_passes_(device.device_id).is(Py_True);
}

Buffer Host::plain(nb::handle tensor, const char* name) const {
  if (!tensor.type().is(tensor_type_) && !tensor.type().is(parameter_type_)) return {};
  nb::dlpack::dltensor found;
  if (exchange_->describe(tensor.ptr(), &found) != 0) {
    PyErr_Clear();  // it has no memory of its own
    return {};
  }
  if (found.data == nullptr || found.ndim > kMaxRank || !has_kernels(found.device) ||
      !dlpack_dtype(found.dtype) || is_negated_(tensor).is(Py_True)) {
    return {};
  }
  return described_buffer(tensor, found, name);
}

Buffer Host::untracked(nb::handle tensor, const char* name) const {
  Buffer buffer = plain(tensor, name);
  if (buffer && (!on_cpu(buffer) || !is_float(buffer.dtype) ||
                 (grad_enabled_().is(Py_True) && requires_grad_(tensor).is(Py_True)))) {
    buffer.owner.reset();
  }
  return buffer;
}

Buffer Host::read(nb::handle tensor, const char* name, const Buffer* beside) const {
  if (!nb::isinstance(tensor, tensor_type_)) {
    raise(PyExc_TypeError, "%s must be a tensor, not %s", name, Py_TYPE(tensor.ptr())->tp_name);
  }
  nb::dlpack::dltensor found;
  if (exchange_->describe(tensor.ptr(), &found) != 0) throw nb::python_error();
  if (beside != nullptr && (found.device.device_type != beside->device.device_type ||
                            found.device.device_id != beside->device.device_id)) {
    raise(PyExc_ValueError, "%s is on %S, but %s is on %S", name, tensor.attr("device").ptr(),
          beside->name, beside->owner.attr("device").ptr());
  }
  return described_buffer(tensor, found, name);
}

Buffer Host::floats(nb::handle tensor, const char* name, const Buffer* beside) const {
  Buffer buffer = read(tensor, name, beside);
  if (!is_float(buffer.dtype)) {
    raise(PyExc_TypeError, "%s must be float16, bfloat16, float32 or float64, not %S", name,
          tensor.attr("dtype").ptr());
  }
  return buffer;
}

nb::object Host::empty_rows(const Buffer& like, std::int64_t cols) const {
  const nb::object shape = owned(PyTuple_New(like.rank));
  for (int axis = 0; axis < like.rank; ++axis) {
    const std::int64_t extent = axis + 1 == like.rank ? cols : like.extents[axis];
    PyTuple_SET_ITEM(shape.ptr(), axis, nb::int_(extent).release().ptr());
  }
  return new_empty_(like.owner, shape);
}

void Host::lend(const Buffer& x, ogive_options& options) const {
  if (on_cpu(x)) {
    options.executor = &executor_;
    return;
  }
  if (x.device.device_type != kCuda) raise(PyExc_ValueError, "x is on neither the CPU nor CUDA");
  options.device = OGIVE_DEVICE_CUDA;
  if (exchange_->current_stream(kCuda, x.device.device_id, &options.stream) != 0) {
    throw nb::python_error();
  }
}

Host::Event::Event(const Host& host, const char* name) : host_(host) {
  host.start_event_(name, nullptr, nullptr, 0, &record_);
}

Host::Event::~Event() {
  if (record_ != nullptr) host_.end_event_(record_);
}

TensorForm::TensorForm(const nb::tuple& tuple) {
  const Fields<"Form"> form{tuple};
  activation = activation_from(form.get<"activation">());
  options.size = sizeof options;
  if (const nb::handle parameter = form.get<"parameter">(); !parameter.is_none()) {
    const char* name = parameter_of(activation).name;
    options.parameter = number_from(parameter, name != nullptr ? name : "parameter");
    options.has_parameter = 1;
  }
  if (!form.get<"layout">().is_none()) layout = layout_from(form.get<"layout">());
  options.limit = number_from(form.get<"limit">(), "limit");
  options.up_offset = number_from(form.get<"up_offset">(), "up_offset");
  options.dropout = number_from(form.get<"dropout">(), "dropout");
  options.stochastic = flag_from(form.get<"stochastic">(), "stochastic") ? 1 : 0;
  options.fast = flag_from(form.get<"fast">(), "fast") ? 1 : 0;
  options.flush = flag_from(form.get<"flush">(), "flush") ? 1 : 0;
  options.precise = flag_from(form.get<"precise">(), "precise") ? 1 : 0;
  options.flush_tail = flag_from(form.get<"flush_tail">(), "flush_tail") ? 1 : 0;
}

}  // namespace ogive::python
