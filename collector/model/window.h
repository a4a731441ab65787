#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>

namespace lockstep {

inline constexpr size_t kCacheLine = 64;

inline void PrefetchBytes(const void* start, size_t bytes) {
  const char* first = static_cast<const char*>(start);
  for (const char* line =
           first - (bytes == 0 ? 0 : reinterpret_cast<uintptr_t>(first) % kCacheLine);
       line < first + bytes; line += kCacheLine) {
    __builtin_prefetch(line, 1);
    asm volatile("");  // GCC drops a loop that does nothing but prefetch.
  }
}

// A queue in one circular array. The model slides a few of these per rank, for which std::deque
// would allocate every few calls and take 600 bytes while empty. A push or a pop may move the
// elements.
template <typename T>
class Window {
 public:
  template <typename Value>
  class Iterator {
   public:
    using iterator_category = std::random_access_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = Value*;
    using reference = Value&;

    Iterator() = default;
    Iterator(const Window* window, difference_type index) : window_(window), index_(index) {}

    Value& operator*() const { return window_->At(index_); }
    Value* operator->() const { return &**this; }
    Value& operator[](difference_type offset) const { return *(*this + offset); }
    Iterator& operator+=(difference_type offset) { return *this = *this + offset; }
    Iterator& operator-=(difference_type offset) { return *this += -offset; }
    Iterator& operator++() { return *this += 1; }
    Iterator& operator--() { return *this -= 1; }
    Iterator operator++(int) { return std::exchange(*this, *this + 1); }
    Iterator operator--(int) { return std::exchange(*this, *this - 1); }
    Iterator operator+(difference_type offset) const { return {window_, index_ + offset}; }
    Iterator operator-(difference_type offset) const { return {window_, index_ - offset}; }
    friend Iterator operator+(difference_type offset, Iterator at) { return at + offset; }
    difference_type operator-(const Iterator& other) const { return index_ - other.index_; }
    auto operator<=>(const Iterator&) const = default;

   private:
    const Window* window_ = nullptr;
    difference_type index_ = 0;
  };
  using iterator = Iterator<T>;

  Window() = default;
  Window(Window&& other) noexcept { Swap(other); }
  Window& operator=(Window other) noexcept {
    Swap(other);
    return *this;
  }
  ~Window() {
    std::destroy(begin(), end());
    std::allocator<T>().deallocate(items_, capacity_);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) { return At(index); }
  const T& operator[](size_t index) const { return At(index); }
  T& front() { return items_[first_]; }
  const T& front() const { return items_[first_]; }
  T& back() { return At(size_ - 1); }
  const T& back() const { return At(size_ - 1); }

  iterator begin() { return {this, 0}; }
  iterator end() { return {this, size_}; }
  Iterator<const T> begin() const { return {this, 0}; }
  Iterator<const T> end() const { return {this, size_}; }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }

  // It only writes, so it does not wait for memory that has left the caches. The members must not
  // refer to this window.
  template <typename... Members>
  void emplace_back(Members&&... members) {
    if (size_ == capacity_) Fit();
    new (&At(size_++)) T{std::forward<Members>(members)...};
  }

  // Pushes, and pops what is more than `most` elements.
  template <typename... Members>
  void Slide(size_t most, Members&&... members) {
    while (size_ >= most) pop_front();
    if (size_ == capacity_) Fit(most);
    new (&At(size_++)) T{std::forward<Members>(members)...};
  }

  void emplace_front() {
    if (size_ == capacity_) Fit();
    first_ = (first_ == 0 ? capacity_ : first_) - 1;
    ++size_;
    new (items_ + first_) T{};
  }

  void pop_back() { std::destroy_at(&At(--size_)); }

  void pop_front() {
    std::destroy_at(items_ + first_);
    first_ = --size_ == 0 || first_ + 1 == capacity_ ? 0 : first_ + 1;
    // Or a moment's backlog would cost its memory for the rest of the run.
    if (capacity_ > kKeptCapacity && size_ < capacity_ / 4) Fit();
  }

  // Quickest near the front.
  void erase(iterator at) {
    std::move_backward(begin(), at, at + 1);
    pop_front();
  }

  template <typename Predicate>
  size_t erase_if(Predicate unwanted) {
    const iterator first = std::remove_if(begin(), end(), unwanted);
    const size_t erased = end() - first;
    std::destroy(first, end());
    size_ -= erased;
    return erased;
  }

  // Starts loading so many elements. Those past the last are the next to be pushed, and then as
  // many are likely to be popped.
  void Prefetch(size_t index, size_t count) const {
    if (index > size_ || capacity_ == 0) return;
    const auto load = [&](size_t from) {
      const size_t place = (first_ + from) % capacity_;
      const size_t all = std::min<size_t>(count, capacity_);
      const size_t unwrapped = std::min(all, capacity_ - place);
      PrefetchBytes(items_ + place, unwrapped * sizeof(T));
      PrefetchBytes(items_, (all - unwrapped) * sizeof(T));
    };
    load(index);
    if (index + count > size_) load(0);
  }

  // Gives its memory back too.
  void clear() { *this = Window(); }

 private:
  // Many windows fill and empty with each batch.
  static constexpr uint32_t kKeptCapacity = 96;

  T& At(size_t index) const {
    const size_t place = first_ + index;
    return items_[place < capacity_ ? place : place - capacity_];
  }

  [[gnu::noinline]] void Fit(size_t most = SIZE_MAX) {
    Window fitted;
    // A short window that slides will soon be full.
    const bool takes_all = most <= kKeptCapacity && size_ > 0;
    fitted.capacity_ = takes_all ? most : std::min<size_t>(size_ + size_ / 2 + 4, most);
    fitted.items_ = std::allocator<T>().allocate(fitted.capacity_);
    std::uninitialized_move(begin(), end(), fitted.items_);
    fitted.size_ = size_;
    Swap(fitted);
  }

  void Swap(Window& other) {
    std::swap(items_, other.items_);
    std::swap(capacity_, other.capacity_);
    std::swap(first_, other.first_);
    std::swap(size_, other.size_);
  }

  T* items_ = nullptr;
  uint32_t capacity_ = 0;
  uint32_t first_ = 0;
  uint32_t size_ = 0;
};

// A value for each of a run of positions.
template <typename T>
class PositionWindow {
 public:
  uint64_t begin_position() const { return first_; }
  uint64_t end_position() const { return first_ + values_.size(); }
  bool empty() const { return values_.empty(); }

  T* At(uint64_t position) {
    return position - first_ < values_.size() ? &values_[position - first_] : nullptr;
  }
  const T* At(uint64_t position) const { return const_cast<PositionWindow*>(this)->At(position); }

  // How many positions lie between the window and `position`.
  uint64_t GapTo(uint64_t position) const {
    if (empty() || At(position) != nullptr) return 0;
    return position < first_ ? first_ - position - 1 : position - end_position();
  }

  // Grows, at either end, to hold `position`.
  T& Reach(uint64_t position) {
    if (empty()) first_ = position;
    for (; position < first_; --first_) values_.emplace_front();
    while (end_position() <= position) values_.emplace_back();
    return values_[position - first_];
  }

  void DropBefore(uint64_t position) {
    for (; first_ < position && !empty(); ++first_) values_.pop_front();
  }

  void Clear() { values_.clear(); }
  // Gives every value a position so much further on.
  void Shift(uint64_t by) { first_ += by; }
  auto begin() { return values_.begin(); }
  auto end() { return values_.end(); }
  // Starts loading what it takes to reach so many positions from this one on.
  void Prefetch(uint64_t position, size_t count) const {
    values_.Prefetch(position - first_, count);
  }

 private:
  uint64_t first_ = 0;
  Window<T> values_;
};

}  // namespace lockstep
