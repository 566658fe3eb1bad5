// Takes the declarations in Khronos's headers apart, for assertions derived from the API table.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_ENABLE_BETA_EXTENSIONS
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#include <CL/cl_icd.h>

#include <cstddef>
#include <tuple>
#include <type_traits>

template <class T> constexpr size_t size_of = sizeof(T);
template <> constexpr size_t size_of<void> = 0;

template <class> struct Of;
template <class Result, class... Params> struct Of<Result (*)(Params...)> {
    static constexpr size_t count = sizeof...(Params), result = size_of<Result>;
    template <size_t index> using Param = std::tuple_element_t<index, std::tuple<Params...>>;
};

template <class Pointer> constexpr bool points_to(size_t size, bool is_written) {
    using Pointee = std::remove_pointer_t<Pointer>;
    size_t declared = size_of<std::remove_const_t<Pointee>>;
    return std::is_pointer_v<Pointer> && (declared ? declared : 1) == size && !(is_written && std::is_const_v<Pointee>);
}
