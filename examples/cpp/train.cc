// Trains a small network to tell three spirals apart, through the C API, and saves it as a checkpoint.
//
//   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
//   build/train spirals        writes spirals-symbol.json and spirals-0000.params
#include <mxnet/c_api.h>
#include <nnvm/c_api.h>

#include <cmath>
#include <cstdio>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kCpu = 1, kSteps = 600;
constexpr uint32_t kClasses = 3, kPoints = 300, kHidden = 32;

// Every handle is a void pointer, with a function of its own to free it.
using Handle = std::shared_ptr<void>;
using Params = std::map<std::string, std::string>;

void check(int status) {
  if (status != 0) throw std::runtime_error(MXGetLastError());
}

std::vector<void *> borrow(const std::vector<Handle> &handles) {
  std::vector<void *> borrowed;
  for (const Handle &handle : handles) borrowed.push_back(handle.get());
  return borrowed;
}

// An operator and its parameters, in the form that the API takes.
struct Operator {
  Operator(const char *name, const Params &params) {
    check(NNGetOpHandle(name, &handle));
    for (const auto &[key, value] : params) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }
  OpHandle handle;
  std::vector<const char *> keys, values;
};

void invoke(const char *name, const std::vector<Handle> &inputs, const Params &params, const Handle &out) {
  Operator op(name, params);
  NDArrayHandle output = out.get(), *outputs = &output;
  int count = 1;
  check(MXImperativeInvoke(op.handle, inputs.size(), borrow(inputs).data(), &count, &outputs, op.keys.size(),
                           op.keys.data(), op.values.data()));
}

Handle zeros(const std::vector<uint32_t> &shape) {
  NDArrayHandle created;
  check(MXNDArrayCreate(shape.data(), shape.size(), kCpu, 0, 0, &created));
  Handle array(created, MXNDArrayFree);
  invoke("_zeros", {}, {}, array);
  return array;
}

Handle array(const std::vector<uint32_t> &shape, const std::vector<float> &values) {
  Handle array = zeros(shape);
  check(MXNDArraySyncCopyFromCPU(array.get(), values.data(), values.size()));
  return array;
}

// Composing makes a variable for each input that is left out, such as NAME_weight.
Handle layer(const char *kind, const char *name, const Handle &input, const Params &params) {
  Operator op(kind, params);
  SymbolHandle created, data = input.get();
  check(MXSymbolCreateAtomicSymbol(op.handle, op.keys.size(), op.keys.data(), op.values.data(), &created));
  Handle symbol(created, MXSymbolFree);
  check(MXSymbolCompose(created, name, 1, nullptr, &data));
  return symbol;
}

Handle network() {
  SymbolHandle data;
  check(MXSymbolCreateVariable("data", &data));
  Handle net(data, MXSymbolFree);
  net = layer("FullyConnected", "hidden", net, {{"num_hidden", std::to_string(kHidden)}});
  net = layer("Activation", "tanh", net, {{"act_type", "tanh"}});
  net = layer("FullyConnected", "scores", net, {{"num_hidden", std::to_string(kClasses)}});
  return layer("SoftmaxOutput", "softmax", net, {{"normalization", "batch"}});
}

struct Parameter {
  Parameter(const char *saved_name, const std::vector<uint32_t> &shape)
      : name(saved_name), value(zeros(shape)), gradient(zeros(shape)), momentum(zeros(shape)) {
    invoke("_random_uniform", {}, {{"low", "-0.5"}, {"high", "0.5"}}, value);
  }
  const char *name;
  Handle value, gradient, momentum;
};

// The network's arguments are the data, the parameters in order, and the labels.
Handle bind(const Handle &net, const Handle &data, const std::vector<Parameter> &parameters,
            const Handle &labels) {
  std::vector<NDArrayHandle> arguments{data.get()}, gradients{nullptr};
  for (const Parameter &parameter : parameters) {
    arguments.push_back(parameter.value.get());
    gradients.push_back(parameter.gradient.get());
  }
  arguments.push_back(labels.get());
  gradients.push_back(nullptr);
  std::vector<uint32_t> is_written;
  for (NDArrayHandle gradient : gradients) is_written.push_back(gradient != nullptr);
  ExecutorHandle executor;
  check(MXExecutorBind(net.get(), kCpu, 0, arguments.size(), arguments.data(), gradients.data(),
                       is_written.data(), 0, nullptr, &executor));
  return Handle(executor, MXExecutorFree);
}

void report(int step, const Handle &executor, const std::vector<float> &labels) {
  uint32_t count;
  NDArrayHandle *outputs;
  check(MXExecutorOutputs(executor.get(), &count, &outputs));
  Handle output(outputs[0], MXNDArrayFree);
  std::vector<float> chances(kPoints * kClasses);
  check(MXNDArraySyncCopyToCPU(output.get(), chances.data(), chances.size()));
  double loss = 0, sure = 0;
  for (uint32_t point = 0; point < kPoints; point++) {
    float chance = chances[point * kClasses + static_cast<uint32_t>(labels[point])];
    loss -= std::log(chance);
    sure += chance > 0.5;
  }
  std::printf("step %3d  loss %.4f  accuracy %.3f\n", step, loss / kPoints, sure / kPoints);
}

void save(const std::string &prefix, const Handle &net, const std::vector<Parameter> &parameters) {
  std::vector<NDArrayHandle> values;
  std::vector<const char *> names;
  for (const Parameter &parameter : parameters) {
    values.push_back(parameter.value.get());
    names.push_back(parameter.name);
  }
  check(MXSymbolSaveToFile(net.get(), (prefix + "-symbol.json").c_str()));
  check(MXNDArraySave((prefix + "-0000.params").c_str(), values.size(), values.data(), names.data()));
}

void train(const std::string &prefix) {
  std::vector<float> points, labels;
  for (uint32_t point = 0; point < kPoints; point++) {
    float arm = point % kClasses, radius = 0.2f + 2.0f * point / kPoints, angle = 2 * radius + 2.1f * arm;
    points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    labels.push_back(arm);
  }
  check(MXRandomSeed(1));
  const std::vector<Parameter> parameters = {{"arg:hidden_weight", {kHidden, 2}},
                                             {"arg:hidden_bias", {kHidden}},
                                             {"arg:scores_weight", {kClasses, kHidden}},
                                             {"arg:scores_bias", {kClasses}}};
  const Params schedule = {{"lr", "0.1"}, {"momentum", "0.9"}};
  Handle net = network();
  Handle executor = bind(net, array({kPoints, 2}, points), parameters, array({kPoints}, labels));
  for (int step = 0; step <= kSteps; step++) {
    check(MXExecutorForward(executor.get(), 1));
    if (step % 100 == 0) report(step, executor, labels);
    check(MXExecutorBackward(executor.get(), 0, nullptr));
    for (const Parameter &p : parameters) {
      invoke("sgd_mom_update", {p.value, p.gradient, p.momentum}, schedule, p.value);
    }
  }
  save(prefix, net, parameters);
}

}  // namespace

int main(int argc, char **argv) {
  try {
    train(argc > 1 ? argv[1] : "spirals");
    check(MXNotifyShutdown());
  } catch (const std::exception &error) {
    std::fprintf(stderr, "train: %s\n", error.what());
    return 1;
  }
}
