#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>

namespace deltaic {

/// An ordered map that is copied in constant time, since copies share all but the paths to their changes.
/// Keys are numbers, or pairs of them.
///
/// It is a treap whose priorities are hashes of the keys. Equal keys therefore give equal shapes, and two
/// versions are compared at the cost of their difference.
template <class Key, class Value>
class PersistentMap {
  struct Node;
  using Tree = std::shared_ptr<const Node>;

 public:
  using Item = std::pair<Key, Value>;

  /// Valid while any map holds the version that it came from.
  class Iterator {
   public:
    using value_type = Item;                 // NOLINT(readability-identifier-naming)
    using difference_type = std::ptrdiff_t;  // NOLINT(readability-identifier-naming)

    Iterator() = default;
    /// At the first key after `key`, or at that too unless `skips_key`.
    Iterator(const Node* root, const Key& key, bool skips_key) : root_(root) {
      for (const Node* node = root; node != nullptr;) {
        const bool is_candidate = skips_key ? key < node->item.first : key <= node->item.first;
        if (is_candidate) at_ = node;
        node = (is_candidate ? node->left : node->right).get();
      }
    }

    const Item& operator*() const { return at_->item; }
    const Item* operator->() const { return &at_->item; }
    Iterator& operator++() { return *this = Iterator(root_, at_->item.first, true); }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator& other) const { return at_ == other.at_; }

   private:
    const Node* root_ = nullptr;
    const Node* at_ = nullptr;
  };

  Iterator begin() const { return lower_bound({}); }
  Iterator end() const { return {}; }
  Iterator lower_bound(const Key& key) const { return {root_.get(), key, false}; }
  Iterator find(const Key& key) const {
    const Iterator found = lower_bound(key);
    return found != end() && found->first == key ? found : end();
  }
  bool contains(const Key& key) const { return find(key) != end(); }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void put(Key key, Value value = {}) {
    size_ += contains(key) ? 0 : 1;
    root_ = with(root_, {std::move(key), std::move(value)});
  }

  void erase(const Key& key) {
    if (!contains(key)) return;
    --size_;
    root_ = without(root_, key);
  }

  /// Calls `visit(old, now)` for each key whose value is not that of `before`, in order. An absent one is
  /// `Value{}`.
  template <class Visit>
  void for_each_change(const PersistentMap& before, const Visit& visit) const {
    compare(before.root_, root_, visit);
  }

 private:
  struct Node {
    Item item;
    Tree left;
    Tree right;
  };

  static std::uint64_t priority(std::uint64_t key) {
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
    key = (key ^ key >> 27) * 0x94D049BB133111EB;
    return key ^ key >> 31;
  }
  static std::uint64_t priority(const std::pair<std::uint64_t, std::uint64_t>& key) {
    return priority(priority(key.first) + key.second);
  }
  static bool outranks(const Key& a, const Key& b) {
    return std::pair(priority(a), a) > std::pair(priority(b), b);
  }

  static Tree join(Tree left, Item item, Tree right) {
    return std::make_shared<const Node>(Node{std::move(item), std::move(left), std::move(right)});
  }

  /// The keys below and above one that the tree does not have.
  static std::pair<Tree, Tree> split(const Tree& tree, const Key& key) {
    if (!tree) return {};
    const bool goes_left = key < tree->item.first;
    auto [below, above] = split(goes_left ? tree->left : tree->right, key);
    if (goes_left)
      return {std::move(below), above == tree->left ? tree : join(above, tree->item, tree->right)};
    return {below == tree->right ? tree : join(tree->left, tree->item, below), std::move(above)};
  }

  static Tree concatenate(const Tree& below, const Tree& above) {
    if (!below || !above) return below ? below : above;
    return outranks(below->item.first, above->item.first)
               ? join(below->left, below->item, concatenate(below->right, above))
               : join(concatenate(below, above->left), above->item, above->right);
  }

  static Tree with(const Tree& tree, Item&& item) {
    if (tree && tree->item.first == item.first) return join(tree->left, std::move(item), tree->right);
    if (!tree || outranks(item.first, tree->item.first)) {
      auto [below, above] = split(tree, item.first);
      return join(std::move(below), std::move(item), std::move(above));
    }
    return item.first < tree->item.first ? join(with(tree->left, std::move(item)), tree->item, tree->right)
                                         : join(tree->left, tree->item, with(tree->right, std::move(item)));
  }

  static Tree without(const Tree& tree, const Key& key) {
    if (tree->item.first == key) return concatenate(tree->left, tree->right);
    return key < tree->item.first ? join(without(tree->left, key), tree->item, tree->right)
                                  : join(tree->left, tree->item, without(tree->right, key));
  }

  template <class Visit>
  static void compare(const Tree& old, const Tree& now, const Visit& visit) {
    if (old == now) return;
    const bool is_old_first = !now || (old && !outranks(now->item.first, old->item.first));
    const Key& key = (is_old_first ? old : now)->item.first;
    const auto has_key = [&](const Tree& tree) { return tree && tree->item.first == key; };
    const auto sides = [&](const Tree& tree) {
      return has_key(tree) ? std::pair(tree->left, tree->right) : split(tree, key);
    };
    const auto [old_below, old_above] = sides(old);
    const auto [below, above] = sides(now);
    compare(old_below, below, visit);
    const Value was = has_key(old) ? old->item.second : Value{};
    const Value is = has_key(now) ? now->item.second : Value{};
    if (was != is) visit(was, is);
    compare(old_above, above, visit);
  }

  Tree root_;
  std::size_t size_ = 0;
};

}  // namespace deltaic
